subdir('unit')
subdir('plugins')
subdir('simulation')
