# Put default.model beside this file, readable by the container's user.
listen: 0.0.0.0:9931
# The names by which other containers reach it. Any other name gets 403; addresses always work.
allowed_hosts: [monitor]
state_dir: /var/lib/prevalence-monitor

streams:
  default:
    model: default.model
    window: {size: 10000, step: 1000}
