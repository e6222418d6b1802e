layer_sources = files(
  'executor.cpp',
  'executor_head.cpp',
  'launcher.cpp',
  'observer.cpp',
  'removal.cpp',
  'teardown.cpp',
  'update.cpp',
)
