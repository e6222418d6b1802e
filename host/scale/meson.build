layer_sources = files(
  'autostop.cpp',
  'control.cpp',
  'decision.cpp',
  'desk.cpp',
  'head_file.cpp',
  'kit.cpp',
  'load.cpp',
  'loop.cpp',
  'packing.cpp',
  'report.cpp',
  'roster.cpp',
  'source.cpp',
)

# The program that reads Ray's demand is compiled in, as a string.
configure_file(
  input: 'ray_demand.inc.in',
  output: 'ray_demand.inc',
  configuration: {'PROGRAM': import('fs').read('ray_demand.py')},
)
