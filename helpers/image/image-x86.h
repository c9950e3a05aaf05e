/* Everything that the image tool knows about x86-64. */
#pragma once

#include "base.h"

#define KERNEL_PACKAGE_DEFAULT "linux-image-cloud-amd64"
/* The name of this architecture in an OCI image's configuration. */
#define OCI_ARCHITECTURE "amd64"
/* The values of e_machine in the programs that a guest can run. */
#define ELF_MACHINE EM_X86_64
#define ELF_MACHINE_32 EM_386

/* The folders in / that are links into /usr. The list ends with NULL. */
extern char *const merged_usr_folders[];

/* Extracts the ELF kernel from a bzImage. Firecracker boots only an ELF kernel, and it also saves each guest
 * the time to decompress one. */
int kernel_to_elf(const void *image, size_t size, char **ret_elf, size_t *ret_size, Error *error);
