host_deps = [
  sdk_types_dep,
  # A shared library of C++ slows every start, with its many symbols.
  dependency('boost', modules: ['context', 'program_options'], static: true),
  dependency('dl'),
  dependency('libcrypto'),
  dependency('libssh2'),
  dependency('spdlog'),
  dependency('sqlite3'),
  dependency('threads'),
  dependency('yaml-cpp', static: true),
  dependency('zlib'),
]

# Turns a layer's scripts into its scripts.hpp.
embedded = {
  'output': 'scripts.hpp',
  'command': [embed, 'clusterhost::scripts', '@INPUT@'],
  'depend_files': shell_library + files(
    'node/scripts/boot_name.sh',
    'node/scripts/lease.sh',
    'node/scripts/link_head_file.sh',
    'node/scripts/process_groups.sh',
    'node/scripts/run_masked.sh',
    'node/scripts/say.sh',
    'node/scripts/turns.sh',
    'plugin/scripts/start_up_files.sh',
    'scale/scripts/own_commands.sh',
    'sync/scripts/claims.sh',
    'sync/scripts/discard_draft.sh',
  ),
  'capture': true,
}

# From the bottom up: a layer includes only those before it.
host_libs = []
foreach layer : [
  'support',
  'config',
  'plugin',
  'transport',
  'sync',
  'fleet',
  'node',
  'plan',
  'reconcile',
  'conformance',
  'bundle',
  'scale',
  'task',
  'jobs',
  'ops',
]
  subdir(layer)
  host_libs += static_library(layer, layer_sources, dependencies: host_deps)
endforeach
host_dep = declare_dependency(link_with: host_libs, include_directories: '.', dependencies: host_deps)

# The top layer is in the program alone, so the unit tests need not build it.
subdir('cli')
clusterhost = executable('clusterhost', 'main.cpp', layer_sources, dependencies: host_dep, install: true)

if meson.can_run_host_binaries()
  foreach file, parts : {
    'clusterhost.1': [['man'], 'share/man/man1'],
    'clusterhost.bash': [['completion', 'bash'], 'share/bash-completion/completions'],
    '_clusterhost': [['completion', 'zsh'], 'share/zsh/vendor-completions'],
    'clusterhost.fish': [['completion', 'fish'], 'share/fish/vendor_completions.d'],
  }
    custom_target(
      output: file,
      command: [clusterhost, parts[0]],
      capture: true,
      install: true,
      install_dir: parts[1],
    )
  endforeach
endif
