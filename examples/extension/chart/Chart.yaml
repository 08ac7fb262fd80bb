apiVersion: v2
name: provider-sim
description: The Worker extension of workerkit's example provider
version: 0.1.0
