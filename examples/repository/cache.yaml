# Values for charts/cache.
maxMemory: 128mb
