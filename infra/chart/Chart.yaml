apiVersion: v2
name: tidemark-forwarder
description: Records a cluster into Tidemark. Unless the relay is enabled, it only reads the cluster.
type: application
version: 0.2.0
appVersion: 0.1.0
