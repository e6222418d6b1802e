host_sources += files(
  'cluster_access.cpp',
  'command.cpp',
  'down.cpp',
  'exec.cpp',
  'help.cpp',
  'output.cpp',
  'plugin.cpp',
  'rsync.cpp',
  'ssh_config.cpp',
  'status.cpp',
  'up.cpp',
  'validate.cpp',
)
