/* Configures the guest's network devices with ioctl(), so that an image needs no tools for it. */
#include "network-device.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <net/route.h>
#include <sys/ioctl.h>

#include "boot.h"
#include "file.h"
#include "subnet.h"

#define DEVICE "eth0"
#define RESOLV_CONF "nameserver " PROXY_ADDRESS_TEXT "\n"

/* The kernel passes "sbx_network=..." from its command line to init as an environment variable. */
bool network_has_device(void) {
    const char *value = getenv("sbx_network");

    return value && str_equal(value, "1");
}

/* The ioctls below work on any IPv4 socket. */
static int open_control_socket(void) {
    return posix_result(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
}

static int bring_up(int fd, const char *name, short flags) {
    struct ifreq request = {.ifr_flags = (short)(IFF_UP | IFF_RUNNING | flags)};

    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    return posix_result(ioctl(fd, SIOCSIFFLAGS, &request));
}

/* A guest with no device gets the name server too. A lookup then fails at once, and counts as unroutable. */
static int write_resolv_conf(void) {
    if (boot_has_used_disks())
        return 0;
    auto_close int etc = dir_open(AT_FDCWD, "/etc");
    if (etc < 0)
        return etc;
    return file_replace(etc, "resolv.conf", 0644, RESOLV_CONF, strlen(RESOLV_CONF));
}

int network_prepare(void) {
    auto_close int fd = open_control_socket();
    if (fd < 0)
        return fd;

    int r = bring_up(fd, "lo", IFF_LOOPBACK);
    if (r < 0)
        return r;
    r = write_resolv_conf();
    if (r < 0)
        return r;
    if (!network_has_device())
        return 0;

    /* The host drops IPv6 packets. With IPv6 turned off, a program fails at once instead of timing out. */
    (void)file_write(AT_FDCWD, "/proc/sys/net/ipv6/conf/" DEVICE "/disable_ipv6", "1");
    return bring_up(fd, DEVICE, IFF_NOARP);
}

static struct sockaddr to_sockaddr(uint32_t address) {
    union {
        struct sockaddr_in inet;
        struct sockaddr any;
    } both = {.inet = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(address)}};

    return both.any;
}

static int set_hardware_address(int fd, uint32_t subnet) {
    struct ifreq request = {.ifr_name = DEVICE, .ifr_hwaddr.sa_family = ARPHRD_ETHER};

    subnet_hardware_address(subnet, (uint8_t *)request.ifr_hwaddr.sa_data);
    return posix_result(ioctl(fd, SIOCSIFHWADDR, &request));
}

static int set_ip_address(int fd, uint32_t subnet) {
    struct ifreq address = {.ifr_name = DEVICE, .ifr_addr = to_sockaddr(subnet_guest(subnet))};
    struct ifreq mask = {.ifr_name = DEVICE, .ifr_netmask = to_sockaddr(UINT32_MAX << (32 - SUBNET_PREFIX))};

    if (ioctl(fd, SIOCSIFADDR, &address) < 0)
        return -errno;
    return posix_result(ioctl(fd, SIOCSIFNETMASK, &mask));
}

static int add_default_route(int fd, uint32_t subnet) {
    struct rtentry route = {
        .rt_dst = to_sockaddr(0),
        .rt_genmask = to_sockaddr(0),
        .rt_gateway = to_sockaddr(subnet_gateway(subnet)),
        .rt_flags = RTF_UP | RTF_GATEWAY,
    };

    int r = posix_result(ioctl(fd, SIOCADDRT, &route));
    return r == -EEXIST ? 0 : r;
}

int network_set_address(uint32_t subnet) {
    auto_close int fd = open_control_socket();
    if (fd < 0)
        return fd;

    /* Root in a saved guest may have renamed the device. The guest then has no network, but may still start.
     */
    int r = set_hardware_address(fd, subnet);
    if (r == -ENODEV)
        return 0;
    if (r < 0)
        return r;

    r = bring_up(fd, DEVICE, IFF_NOARP);
    if (r < 0)
        return r;
    r = set_ip_address(fd, subnet);
    if (r < 0)
        return r;
    return add_default_route(fd, subnet);
}
