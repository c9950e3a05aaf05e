# Runs, rings, slots, snapshots and images.
layer_sources = files(
    'abandoned-snapshot.c',
    'first-run.c',
    'grants-file.c',
    'image-collect.c',
    'image-verify.c',
    'image.c',
    'journal.c',
    'network-plan.c',
    'ring.c',
    'rollback-fit.c',
    'run-read.c',
    'run-write.c',
    'schedule.c',
    'sleep-terms.c',
    'slot.c',
    'snapshot.c',
    'storage-count.c',
    'storage.c',
    'usage.c',
    'stored-labels.c',
)
layer_uses = [lib_wire, lib_config, blkid, ext2fs, systemd]
