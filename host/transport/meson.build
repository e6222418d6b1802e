layer_sources = files(
  'host_keys.cpp',
  'libssh2.cpp',
  'link.cpp',
  'openssh.cpp',
  'ssh.cpp',
  'ssh_pool.cpp',
  'standing_shell.cpp',
  'transport.cpp',
)
