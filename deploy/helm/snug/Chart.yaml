apiVersion: v2
name: snug
description: A vertical pod autoscaler for Kubernetes that replaces upstream VPA 1.7.1
type: application
version: 0.1.0
appVersion: 0.1.0
