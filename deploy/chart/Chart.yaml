apiVersion: v2
name: ladle
description: Streams mixed, augmented image batches to trainers
version: 0.1.0
appVersion: 0.1.0
