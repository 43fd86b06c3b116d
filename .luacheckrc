std = 'lua51'
read_globals = {'redis', 'struct', 'KEYS', 'ARGV'}
max_line_length = 140
-- A script need not use every constant of its libraries.
ignore = {'211/[A-Z_]+'}
