#include "kernel-unpack.h"

#include "arch.h"
#include "decompress.h"

int kernel_unpack(const void *image, size_t size, char **ret_kernel, size_t *ret_size, Error *error) {
    auto_free char *kernel = NULL;
    KernelPayload payload;
    size_t kernel_size;

    if (arch_kernel_find_payload(image, size, &payload) < 0)
        return error_set(error, EBADMSG, "not a complete " ARCH_KERNEL_FORMAT);
    int r = decompress(payload.start, payload.size, &kernel, &kernel_size, error);
    if (r < 0)
        return r;
    bool is_whole = payload.unpacked_size == 0 || kernel_size == payload.unpacked_size;
    if (!is_whole || !arch_kernel_is_bootable(kernel, kernel_size))
        return error_set(error, EBADMSG,
                         "holds no " SBX_ARCHITECTURE " kernel packed with gzip, LZ4, xz or zstd");

    *ret_kernel = TAKE(kernel);
    *ret_size = kernel_size;
    return 0;
}
