/* Loads kernel modules from the initramfs.
 *
 * /modules/index has a line "NAME: FIRST ... LAST" for each module that the agent may ask for. The line lists
 * the files to load, in order. The list is empty if the kernel has the module built in. */
#include "boot-modules.h"

#include <sys/syscall.h>

#include "file.h"
#include "host-transport.h"
#include "network-device.h"
#include "text.h"

#define MODULES_DIR "/modules"
#define INDEX_MAX (64 * KIB)

/* Returns what follows the colon in the module's line, or NULL. */
static const char *find_in_index(const char *index, const char *module) {
    const char *line = index;

    for (;;) {
        const char *rest = text_after(line, module);
        if (rest && rest[0] == ':')
            return rest + 1;

        const char *newline = strchr(line, '\n');
        if (!newline)
            return NULL;
        line = newline + 1;
    }
}

static int load_file(const char *path, Error *error) {
    /* A file is deleted once it is loaded, so a missing one was loaded for an earlier module. */
    auto_close int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;

    /* ENODEV comes from an optimized variant that this CPU cannot run. */
    int r = posix_result((int)syscall(SYS_finit_module, fd, "", 0));
    if (r < 0 && r != -EEXIST && r != -ENODEV)
        return error_system(error, r, "cannot load %s", path);
    (void)unlink(path);
    return 0;
}

static int load_module(const char *index, const char *module, Error *error) {
    const char *files = find_in_index(index, module);
    if (!files)
        return error_set(error, ENOENT, "the image has no kernel module %s", module);

    for (;;) {
        char path[128];

        files += strspn(files, " ");
        size_t length = strcspn(files, " \n");
        if (length == 0)
            return 0;

        snprintf(path, sizeof path, MODULES_DIR "/%.*s.ko", (int)length, files);
        int r = load_file(path, error);
        if (r < 0)
            return r;
        files += length;
    }
}

int boot_load_modules(Error *error) {
    const char *transport = transport_is_vsock() ? "vmw_vsock_virtio_transport" : "virtio_console";
    const char *needed[] = {"virtio_mmio", transport, "virtio_blk", "erofs", "ext4", "overlay", "tcp_diag"};
    auto_free char *index = NULL;

    int r = file_read(AT_FDCWD, MODULES_DIR "/index", INDEX_MAX, &index, NULL);
    if (r < 0)
        return error_system(error, r, "cannot read the list of kernel modules");

    for (size_t i = 0; i < COUNT_OF(needed); i++) {
        r = load_module(index, needed[i], error);
        if (r < 0)
            return r;
    }
    if (network_has_device()) {
        r = load_module(index, "virtio_net", error);
        if (r < 0)
            return r;
    }
    /* With vmgenid, a restored kernel reseeds its random generator by itself. That is only a second line of
     * defence beside IDENTIFY, so a kernel may lack it. */
    (void)load_module(index, "vmgenid", &(Error){0});
    /* This driver gives free memory back to the host. Older images lack it. */
    (void)load_module(index, "virtio_balloon", &(Error){0});

    (void)remove_tree(AT_FDCWD, MODULES_DIR);
    return 0;
}
