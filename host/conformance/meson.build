layer_sources = files(
  'access_rules.cpp',
  'node_rules.cpp',
  'setup_rules.cpp',
  'suite.cpp',
  'trial.cpp',
)
