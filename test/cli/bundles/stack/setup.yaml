apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: probes.stack.example.com }
spec:
  group: stack.example.com
  scope: Namespaced
  names: { kind: Probe, plural: probes }
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                targets:
                  type: array
                  items:
                    type: object
                    properties:
                      url: { type: string }
                      seconds: { type: integer, default: 30 }
---
apiVersion: v1
kind: Namespace
metadata: { name: stack }
