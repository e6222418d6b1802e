.local/state/clusterhost/known_hosts/10_77_1_1-6b13452251b7: |
  # clusterhost pin, version 1
  10.77.1.1 ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGvPqUA41AY4X5lNPvXqb2/G1rjRCta76PXT6rhG1Och
