/* Where things live. sbx(7) lists these for admins. */
#pragma once

#define SBX_CONF_DIR "/etc/sbx"
#define SBX_HOST_CONF SBX_CONF_DIR "/sbx.conf"
#define SBX_JOB_CONF_DIR SBX_CONF_DIR "/jobs"
#define SBX_SOURCE_CONF_DIR SBX_CONF_DIR "/sources"

/* The user who owns the sandboxes and snapshots of all of the API's tenants. */
#define SBX_API_USER "sbx-api"

#define SBX_STATE_DIR "/var/lib/sbx"
#define SBX_API_DIR SBX_STATE_DIR "/api"
#define SBX_BROKER_DIR SBX_STATE_DIR "/broker"
#define SBX_IMAGES_DIR SBX_STATE_DIR "/images"
#define SBX_IMAGE_COPIES_DIR SBX_STATE_DIR "/image-copies"
#define SBX_JAILS_DIR SBX_STATE_DIR "/jails"
#define SBX_RUNS_DIR SBX_STATE_DIR "/runs"
#define SBX_SNAPSHOTS_DIR SBX_STATE_DIR "/snapshots"
#define SBX_TEMPLATES_DIR SBX_STATE_DIR "/templates"
/* NAME.job in here links to the paused sandbox of that name. All owners share one set of sandbox names. */
#define PAUSED_NAMES SBX_SNAPSHOTS_DIR "/.paused"

#define SBX_GUEST_PROGRAMS SBX_LIBEXEC_DIR "/guest.cpio"
#define SBX_FRONT SBX_LIBEXEC_DIR "/sbx-front"
#define SBX_PREVIEW_REPLY SBX_LIBEXEC_DIR "/sbx-preview-reply"
#define SBX_SALVAGE SBX_LIBEXEC_DIR "/sbx-salvage"
#define SBX_BAKE SBX_LIBEXEC_DIR "/sbx-bake"
/* sbx-bake exits with this when the host's disk is full. */
#define BAKE_EXIT_NO_SPACE 28

#define SBX_RUNTIME_DIR "/run/sbx"
#define SBX_LAUNCH_SOCKET SBX_RUNTIME_DIR "/launch.sock"
/* An sbx-launch that can store a save's changes makes this folder. After an upgrade, one that cannot may
 * still be running. */
#define SBX_LAUNCH_KEEPS_CHANGES SBX_RUNTIME_DIR "/launch-keeps-changes"
#define SBX_LAUNCH_CONFIG_SOCKET SBX_RUNTIME_DIR "/launch-config.sock"
/* The API, for a caller who is known by uid. */
#define SBX_LOCAL_SOCKET SBX_RUNTIME_DIR "/local.sock"
#define SBX_WORKER_SOCKET SBX_RUNTIME_DIR "/worker.sock"
/* sbx-preview passes the requests that are meant for sbx-e2b to this socket. */
#define SBX_E2B_RELAY_SOCKET SBX_RUNTIME_DIR "/e2b-relay.sock"
/* This folder exists while sbx-preview.socket listens. */
#define SBX_PREVIEW_MARK SBX_RUNTIME_DIR "/preview"
/* The folder above is root's alone, so only a process that root has put in this one can reach the socket. */
#define SBX_BROKER_SOCKET_DIR SBX_RUNTIME_DIR "/broker/jobs"
#define BROKER_SOCKET "socket"
#define SLEEP_SOCKET "sleep" /* sbx-sleep listens in the same folder. */
#define SBX_REQUESTS_DIR SBX_RUNTIME_DIR "/requests"
#define SBX_ADMISSION_LOCK SBX_REQUESTS_DIR "/admission.lock"
/* Admission's cache of the slots. It is written under that lock. */
#define SBX_SLOT_INDEX SBX_REQUESTS_DIR "/slots.index"
/* sbx-launch holds this shared while it frees the disks of a sandbox that it has reported as ended. */
#define SBX_FREEING_LOCK SBX_REQUESTS_DIR "/freeing.lock"
#define SBX_VERSIONS_DIR SBX_RUNTIME_DIR "/versions"
#define SBX_NET_DIR SBX_RUNTIME_DIR "/net"
#define SBX_NET_SOCKET SBX_NET_DIR "/socket"
/* NAME.job is a link for each member of the pool that is ready, and NAME.start for one that is not yet. */
#define SBX_POOL_DIR SBX_RUNTIME_DIR "/pool"
#define POOL_STARTING_SUFFIX ".start"
/* Its length counts how often the pool has been drained. */
#define SBX_POOL_DRAINS SBX_REQUESTS_DIR "/pool.drains"
/* systemd keeps a folder here for as long as the relay of a published port runs. */
#define SBX_PORTS_DIR SBX_RUNTIME_DIR "/ports"
/* An empty folder. Each private root is assembled on it, in a mount namespace of its own. */
#define SBX_STAGE_DIR SBX_RUNTIME_DIR "/stage"
/* systemd makes NAME.job here for each unit and removes it afterwards, however the unit ends. */
#define SBX_JOBS_DIR SBX_RUNTIME_DIR "/jobs"

/* "." and ".." are valid job names, so a name never stands alone as a path component. */
#define JOB_SUFFIX ".job"

/* In a job's folder under SBX_JOBS_DIR: */
#define JOB_SLOT "slot.json"       /* what it was admitted with; public */
#define JOB_SPEC "spec.json"       /* from sbx-disk to sbx-vm; root's alone */
#define JOB_MACHINE "machine.json" /* what a snapshot of it will need of a host */
#define JOB_IMAGE "image"          /* a link that keeps the job's version of its image from being collected */
#define JOB_LIMITS "limits.json"   /* the unit's limits that are sbx's own and not the admin's */
#define JOB_REFUSED "refused"      /* the ending, if root has said why the job does not start */
#define JOB_REQUESTED "requested"  /* there if sbx-launch started the unit for a caller */
#define JOB_AWAITED "awaited.json" /* the machine settings of the template that it waits for */
#define JOB_GRANTS "grants.json"   /* its sources and its limits, for the broker; public */
#define JOB_VOLUMES "volumes.json" /* the volumes that it has taken; public */
#define JOB_NETWORK "network.json" /* from sbx-net to sbx-vm and sbx-proxy, who read it by their group */
#define JOB_FIREWALL "firewall"    /* names the chain of another firewall that last dropped its packet */
#define JOB_CONTROL "control"      /* the supervisor's socket */

/* In a job's folder under SBX_JAILS_DIR: */
#define JAIL_INITRD "initrd"
#define JAIL_SCRATCH "scratch.img"
#define JAIL_WORKSPACE "workspace.img"
#define JAIL_DUMP "dump"
/* For a member of the pool, a link to the counter of its snapshot's uses. */
#define JAIL_DEFERRED_USES "deferred-uses"
/* A link to the guest's root file system. The other parts of a snapshot, and the counter of one that has a
 * single use, are linked here under their own names, so that the snapshot can be removed while the job runs.
 */
#define JAIL_BASE "base.erofs"
