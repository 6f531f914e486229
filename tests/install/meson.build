# A sanitized library links only into sanitized programs, which is not what users install.
if get_option('b_sanitize') == 'none'
  test(
    'install',
    find_program('install.sh'),
    args: [
      meson.project_build_root(),
      get_option('prefix'),
      get_option('libdir'),
      meson.project_version(),
      driver_modules.keys(),
    ],
    depends: [gradwire_command, libgradwire.get_static_lib(), module_targets],
    suite: 'install',
    timeout: 300,
  )
endif
