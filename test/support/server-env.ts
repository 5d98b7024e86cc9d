/** Makes etcd, kube-apiserver and the controller manager cheaper to run, and changes none of their answers. */
export const SERVER_ENV = {
  // With more threads, Go spends much of a small server's time on waking them.
  GOMAXPROCS: '1',
  // What etcd wrote still survives its end. Only a power cut would lose it.
  ETCD_UNSAFE_NO_FSYNC: 'true',
};
