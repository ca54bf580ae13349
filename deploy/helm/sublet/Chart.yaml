apiVersion: v2
name: sublet
description: Sandboxes for AI agents, as a cluster of servers on one PostgreSQL
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0"
home: https://github.com/sublet-sh/sublet
