apiVersion: v2
name: cache
description: A cache that keeps nothing on disk
version: 0.1.0
