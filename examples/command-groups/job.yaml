# Three counters each find the primes in their share of the numbers, and a reporter adds up their counts.
#   lockstep run examples/command-groups/job.yaml
name: primes
timeout: 2m
memory: 256Mi
files: [primes.mjs]
env:
  BELOW: 3000000
  # A folder that every worker can reach.
  SHARED: /tmp
groups:
  - name: counter
    instances: 3
    command: [node, primes.mjs, count]
  - name: reporter
    command: [node, primes.mjs, report]
