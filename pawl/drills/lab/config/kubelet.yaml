# What both providers change, on every profile.
maxPods: 200
failCgroupV1: false
