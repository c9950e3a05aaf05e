sbx-template.service(8)

# NAME

sbx-template@.service - build a guest for sandboxes to be restored from

# SYNOPSIS

sbx-template@_KEY_.service++
/var/lib/sbx/templates/_KEY_/

# DESCRIPTION

A template is a guest that was saved just after it booted. Restoring one is much faster than
booting. A sandbox that finds no matching template starts this unit and waits for it, and
simultaneous starts wait for the same build. The unit is not meant to be started by hand. To see the
builds:

```
journalctl -u 'sbx-template@*'
```

Their records have *SBX_TEMPLATE=*_KEY_ in place of *SBX_JOB*. _KEY_ is a hash of the following, so
a change to any of them leads to a new template:

- the image's version, the guest's programs and the VMM's program;
- the host's kernel and CPU;
- the machine's CPUs, memory and disks;
- whether the machine has a network device, and how many read-only and writable volumes it has.

What a network may reach is not part of the key, because a template's device has no address and is
connected to nothing. Nor are *DiskBandwidth=*, *DiskIOPS=* and *NetworkBandwidth=*: a template is
built with the host's defaults, and each sandbox gets its own limits before its guest runs.

The unit boots the guest in the same kind of jail as a sandbox. If the image has Python, the guest
starts the interpreter and imports IPython, numpy, pandas and matplotlib, which may take up to 5 minutes. A
guest that is too small for that is saved without the interpreter.

After saving the guest, the unit restores it once and runs a command in it. This trial shows that
the template works, and which parts of its memory a start reads. Each later start has the kernel
read those parts ahead.

If the build fails, the waiting sandbox logs a warning and boots instead.

The unit runs in microvm.slice, and uses the capacity that was reserved for the waiting sandbox. If
that sandbox has gone, the build counts as one of its owner's sandboxes. Drop-ins for sbx@.service
do not apply to this unit.

# REMOVAL

Whenever a sandbox ends, sbx removes the templates whose image is gone, and those that have not been
used for a week. If the rest exceed *TemplatesMaxUse=* in *sbx.conf*(5), it also removes the least
recently used, but none that was used in the last minute. Sandboxes that were restored from a
removed template keep running, and its disk space is freed when they have ended.

Templates are a cache, and their format may change. It is safe to delete a template's folder. All
clones of a template share the keys that its kernel drew at boot, so delete the template to renew
those keys.

# SEE ALSO

*sbx.clone*(7), *sbx@.service*(8), *sbx-disk*(8)
