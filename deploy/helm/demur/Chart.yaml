apiVersion: v2
name: demur
description: A prediction service that says how unsure it is
version: 0.2.0
appVersion: 0.2.0
