/* The one place where a guest gets its identity, whether it has booted or was restored from a template or a
 * snapshot. The host draws every value, and sends only the parts that it wants replaced. The workload, if
 * there is one, stays frozen until the host sends THAW. */
#include "identity-rewrite.h"

#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include <linux/random.h>

#include "agent-paths.h"
#include "boot.h"
#include "clone-hooks.h"
#include "file.h"
#include "network-device.h"
#include "reseed.h"
#include "tcp-reset.h"
#include "tunnel-listener.h"

#define HOSTS_FILE_MAX MIB
/* The line of /etc/hosts that has this address holds the guest's host name. */
#define OWN_ADDRESS "127.0.1.1\t"
#define DEFAULT_HOSTS                                                                                        \
    "127.0.0.1\tlocalhost\n" OWN_ADDRESS "sandbox\n"                                                         \
    "::1\tlocalhost ip6-localhost\n" TUNNEL_ADDRESS "\t" TUNNEL_HOST "\n"

#define KERNEL_BOOT_ID "/proc/sys/kernel/random/boot_id"
#define SEED_SIZE_MAX 128
/* The host's seed is random lower-case letters and digits. Each of those 36 characters holds over 5 bits. */
#define SEED_BITS_PER_CHARACTER 5

/* These are struct fsuuid and EXT4_IOC_SETFSUUID, which the headers of older kernels do not export. The
 * kernel's struct ends in a flexible array, so the size in the ioctl's number is only that of its first two
 * members. */
typedef struct FileSystemUuid {
    uint32_t size, flags;
    uint8_t bytes[16];
} FileSystemUuid;
#define EXT4_SET_UUID _IOW('f', 44, uint64_t)

/* The salt is a random text that is new in each clone and the same for all of that clone's processes.
 * Processes that share a key derive their new key from it, and so still agree. This counts how many times the
 * guest and its ancestors have been given one. */
static uint64_t generation;

int identity_set_clock(const Frame *frame) {
    usec_t time = frame_number(frame, "time", 0);
    if (time == 0)
        return 0;

    struct timespec ts = {.tv_sec = (time_t)(time / SECOND), .tv_nsec = (long)(time % SECOND * 1000)};
    return posix_result(clock_settime(CLOCK_REALTIME, &ts));
}

int identity_seed_kernel(const char *seed) {
    size_t size = strnlen(seed, SEED_SIZE_MAX);
    union {
        char space[sizeof(struct rand_pool_info) + SEED_SIZE_MAX];
        struct rand_pool_info info;
    } pool = {0};

    pool.info.entropy_count = (int)size * SEED_BITS_PER_CHARACTER;
    pool.info.buf_size = (int)size;
    memcpy(pool.space + sizeof pool.info, seed, size);

    auto_close int fd = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    if (ioctl(fd, RNDADDENTROPY, &pool) < 0)
        return -errno;
    return posix_result(ioctl(fd, RNDRESEEDCRNG));
}

/* Replaces a file's content in place. Unlike a rename, that needs no free space on a full disk, and a program
 * that has the file open sees the change. */
PRINTF_LIKE(2, 3) static int overwrite(const char *path, const char *format, ...) {
    struct stat st;
    va_list args;
    char *formatted;

    va_start(args, format);
    int size = vasprintf(&formatted, format, args);
    va_end(args);
    if (size < 0)
        return -ENOMEM;
    auto_free char *text = formatted;

    /* O_NONBLOCK keeps the agent from hanging if the workload has put a FIFO there. */
    auto_close int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0644);
    if (fd < 0)
        return -errno;
    if (fstat(fd, &st) < 0)
        return -errno;

    int r = write_all(fd, text, (size_t)size);
    if (r < 0)
        return r;
    if (st.st_size > size)
        return posix_result(ftruncate(fd, size));
    return 0;
}

/* Replaces or adds only the guest's own line, because the workload may have edited the rest of the file. */
static int set_name_in_hosts(const char *hostname) {
    auto_free char *old = NULL;

    /* A workload may remove the file or make it huge. That must not keep the guest from starting. */
    if (file_read(AT_FDCWD, "/etc/hosts", HOSTS_FILE_MAX, &old, NULL) < 0)
        return 0;

    const char *line = strstr(old, OWN_ADDRESS);
    if (!line)
        line = old + strlen(old);
    const char *rest = strchr(line, '\n') ?: "\n";
    return overwrite("/etc/hosts", "%.*s" OWN_ADDRESS "%s%s", (int)(line - old), old, hostname, rest);
}

static int set_names(const char *hostname, const char *machine_id) {
    if (sethostname(hostname, strlen(hostname)) < 0)
        return -errno;

    int r = overwrite("/etc/hostname", "%s\n", hostname);
    if (r < 0)
        return r;
    r = set_name_in_hosts(hostname);
    if (r < 0)
        return r;
    return overwrite("/etc/machine-id", "%s\n", machine_id);
}

static int set_scratch_uuid(const char *text) {
    FileSystemUuid uuid = {.size = sizeof uuid.bytes};

    for (size_t i = 0; i < sizeof uuid.bytes && text[0] && text[1]; i++) {
        char digits[] = {text[0], text[1], '\0'};

        uuid.bytes[i] = (uint8_t)strtoul(digits, NULL, 16);
        text += 2;
        if (text[0] == '-')
            text++;
    }
    return posix_result(ioctl(boot_scratch_fd(), EXT4_SET_UUID, &uuid));
}

/* The kernel draws its boot_id on the first read, and offers no way to change it. Nothing has read it in a
 * template. In any other snapshot something may have, so a file with a new id is mounted over it. */
static int mask_boot_id(const char *boot_id) {
    int r = overwrite(SHARED_DIR "/boot_id", "%s\n", boot_id);
    if (r < 0)
        return r;

    /* The clone of a clone has such a mount already. */
    (void)umount2(KERNEL_BOOT_ID, MNT_DETACH);
    return posix_result(mount(SHARED_DIR "/boot_id", KERNEL_BOOT_ID, NULL, MS_BIND, NULL));
}

static int begin_generation(const char *salt) {
    int r = overwrite(SHARED_DIR "/salt", "%s", salt);
    if (r < 0)
        return r;

    generation++;
    return overwrite(SHARED_DIR "/generation", "%" PRIu64 "\n", generation);
}

int identity_prepare(void) {
    int r = overwrite(SHARED_DIR "/generation", "0\n");
    if (r < 0 || boot_has_used_disks())
        return r;
    r = overwrite("/etc/hosts", DEFAULT_HOSTS);
    if (r < 0)
        return r;
    r = overwrite("/etc/hostname", "\n");
    if (r < 0)
        return r;
    return overwrite("/etc/machine-id", "\n");
}

static int rewrite_clock_and_seed(const Frame *order, Error *error) {
    int r = identity_set_clock(order);
    if (r < 0)
        return error_system(error, r, "cannot set the clock");

    const char *seed = frame_field(order, "seed", NULL);
    if (seed) {
        r = identity_seed_kernel(seed);
        if (r < 0)
            return error_system(error, r, "cannot seed the kernel's random generator");
    }
    return 0;
}

static int rewrite_names(const Frame *order, Error *error) {
    const char *hostname = frame_field(order, "hostname", NULL);
    const char *machine_id = frame_field(order, "machine_id", NULL);
    const char *uuid = frame_field(order, "uuid", NULL);
    const char *boot_id = frame_field(order, "boot_id", NULL);
    int r;

    if (hostname && machine_id) {
        r = set_names(hostname, machine_id);
        if (r < 0)
            return error_system(error, r, "cannot set the host name and machine id");
    }
    if (uuid) {
        r = set_scratch_uuid(uuid);
        if (r < 0)
            return error_system(error, r, "cannot give the scratch disk a new UUID");
    }
    if (boot_id) {
        r = mask_boot_id(boot_id);
        if (r < 0)
            return error_system(error, r, "cannot replace boot_id");
    }
    return 0;
}

static int rewrite_network(const Frame *order, Error *error) {
    uint32_t subnet = (uint32_t)frame_number(order, "subnet", 0);
    int r;

    bool resets_connections = frame_number(order, "connections", 0) != 0;
    if (resets_connections) {
        r = tcp_reset_external();
        if (r < 0)
            return error_system(error, r, "cannot end the connections that were open");
    }
    if (subnet != 0) {
        r = network_set_address(subnet);
        if (r < 0)
            return error_system(error, r, "cannot set the network address");
    }
    return 0;
}

/* This must come last, because the processes draw their new state from the kernel's seed and from the salt.
 */
static int rewrite_processes(const Frame *order, Fields *reply, Error *error) {
    const char *salt = frame_field(order, "salt", NULL);
    usec_t timeout = frame_number(order, "patience", MINUTE);
    int r;

    if (salt) {
        r = begin_generation(salt);
        if (r < 0)
            return error_system(error, r, "cannot write to " SHARED_DIR);
    }
    bool reseeds_processes = frame_number(order, "processes", 0) != 0;
    if (!reseeds_processes)
        return 0;

    r = reseed_all(timeout, reply, error);
    if (r < 0)
        return r;
    return hooks_run(generation, timeout, error);
}

int identity_rewrite(const Frame *order, Fields *reply, Error *error) {
    int r = rewrite_clock_and_seed(order, error);
    if (r < 0)
        return r;
    r = rewrite_names(order, error);
    if (r < 0)
        return r;
    r = rewrite_network(order, error);
    if (r < 0)
        return r;
    return rewrite_processes(order, reply, error);
}
