apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shop
resources:
  - ../../base
replicas:
  - name: web
    count: 2
images:
  - name: nginx
    newTag: '1.27'
