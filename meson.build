project('sbx', 'c',
        version: '0.2.0',
        license: 'MIT',
        meson_version: '>= 1.0.0',
        default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'])

cc = meson.get_compiler('c')
prefix = get_option('prefix')
libexec_dir = prefix / get_option('libexecdir') / 'sbx'
data_dir = prefix / get_option('datadir') / 'sbx'
systemd_dir = prefix / 'lib' / 'systemd'

# These are Debian's and OCI's names. Each architecture has a source and a header in lib/vmm.
architecture = {'aarch64': 'arm64', 'x86_64': 'amd64'}.get(host_machine.cpu_family(), '')
assert(architecture != '', 'sbx runs only on x86-64 and arm64')

add_project_arguments(
    '-DSBX_ARCHITECTURE="@0@"'.format(architecture),
    '-D_GNU_SOURCE',
    '-DSBX_VERSION="@0@"'.format(meson.project_version()),
    '-DSBX_LIBEXEC_DIR="@0@"'.format(libexec_dir),
    '-DSBX_DATA_DIR="@0@"'.format(data_dir),
    cc.get_supported_arguments(
        '-Wformat=2', '-Wimplicit-fallthrough', '-Wmissing-prototypes', '-Wshadow', '-Wstrict-prototypes',
        '-Wundef', '-Wvla', '-Wno-unused-parameter', '-Wno-missing-field-initializers',
        '-Wno-format-truncation', '-fstack-protector-strong', '-fstack-clash-protection',
        '-ffunction-sections', '-fdata-sections'),
    language: 'c')
if get_option('optimization') not in ['0', 'plain']
    add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now', '-Wl,--gc-sections', language: 'c')

archive = dependency('libarchive')
blkid = dependency('blkid')
curl = dependency('libcurl', version: '>= 7.85')
ext2fs = [dependency('ext2fs'), dependency('com_err')]
gnutls = dependency('gnutls')
inih = dependency('inih')
jansson = dependency('jansson')
kmod = dependency('libkmod')
microhttpd = dependency('libmicrohttpd', version: '>= 0.9.73')
mnl = dependency('libmnl')
mount = dependency('mount')
nftables = dependency('libnftables')
pq = dependency('libpq', version: '>= 15')
resolv = cc.find_library('resolv')
seccomp = dependency('libseccomp')
sodium = dependency('libsodium')
sqlite = dependency('sqlite3', version: '>= 3.35')
systemd = dependency('libsystemd', version: '>= 252')
zlib = dependency('zlib')

# The programs that run as root add themselves here; tools/root-lines counts their code.
root_programs = {}

subdir('lib')
subdir('helpers/api')
subdir('helpers/bake')
subdir('helpers/broker')
subdir('helpers/ctl')
subdir('helpers/disk')
subdir('helpers/doctor')
subdir('helpers/e2b')
subdir('helpers/front')
subdir('helpers/image')
subdir('helpers/launch')
subdir('helpers/launch-config')
subdir('helpers/net')
subdir('helpers/preview')
subdir('helpers/port')
subdir('helpers/proxy')
subdir('helpers/salvage')
subdir('helpers/sleep')
subdir('helpers/source')
subdir('helpers/vm')
subdir('helpers/worker')
subdir('completion')
subdir('generators')
subdir('units')
subdir('guest-rootfs')
subdir('man')
subdir('tools/root-lines')
subdir('tests/bench')
subdir('tests/hostile')
if get_option('tests')
    subdir('tests/unit')
    subdir('tests/fuzz')
endif
