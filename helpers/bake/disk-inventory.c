#include "disk-inventory.h"

#include "file.h"
#include "inventory.h"
#include "mkfs.h"

/* ext4 reserves an inode for a boot loader. The blocks are given to that, so that the file system is valid.
 */
static errcode_t reserve_blocks(ext2_filsys fs, blk64_t first, unsigned count) {
    struct ext2_inode inode = {.i_mode = S_IFREG | 0400, .i_links_count = 1};
    ext2_extent_handle_t tree = NULL;

    errcode_t code = ext2fs_inode_size_set(fs, &inode, (ext2_off64_t)(count * DISK_BLOCK_SIZE));
    if (code)
        return code;
    code = ext2fs_iblk_set(fs, &inode, count);
    if (code)
        return code;
    code = ext2fs_extent_open2(fs, EXT2_BOOT_LOADER_INO, &inode, &tree);
    if (code)
        return code;
    /* This also writes the inode. */
    code = ext2fs_extent_insert(tree, 0, &(struct ext2fs_extent){.e_pblk = first, .e_len = count});
    ext2fs_extent_free(tree);
    if (code)
        return code;
    ext2fs_block_alloc_stats_range(fs, first, count, +1);
    return 0;
}

errcode_t disk_inventory_write(ext2_filsys fs, int disk, const DeletionList *inventory) {
    size_t size = buffer_size(&inventory->paths);
    unsigned count = (unsigned)howmany(size, DISK_BLOCK_SIZE);
    blk64_t first = 0;

    if (count == 0)
        return 0;
    if (ext2fs_get_free_blocks2(fs, 0, 0, (int)count, fs->block_map, &first) != 0)
        return -inventory_write_header(disk, 0, 0, /* is_partial= */ true);

    errcode_t code = reserve_blocks(fs, first, count);
    if (code)
        return code;
    int r = pwrite_all(disk, buffer_data(&inventory->paths), size, first * DISK_BLOCK_SIZE);
    if (r < 0)
        return -r;
    return -inventory_write_header(disk, first * DISK_BLOCK_SIZE, size, inventory->is_partial);
}
