sbx-sleep(8)

# NAME

sbx-sleep, sbx-sleep.service, sbx-sleep.socket, sbx-sleep.timer, sbx-sleep.path - store and expire
sandboxes that pause themselves

# SYNOPSIS

sbx-sleep.service++
sbx-sleep.socket++
sbx-sleep.timer++
sbx-sleep.path++
/usr/libexec/sbx/sbx-sleep

# DESCRIPTION

sbx-sleep stores the sandboxes that pause themselves, the *sleepers* of *sbx.sleep*(7), and removes
those that have slept for too long. It needs no setting up. It keeps no state, and
has no part in waking a sandbox.

When a sandbox is due to pause, its supervisor connects to sbx-sleep.socket. sbx-sleep has the
supervisor save the guest, and asks *sbx-launch*(8) to store it. For a sandbox of the API, it first
counts what the tenant stores. It serves 16 sandboxes at a time, each for two hours at most. If it
is stopped or killed, a sandbox that was not stored yet runs on, and tries again.

Each time that it runs, it also has sbx-launch remove the sleepers whose time is up. It then exits,
unless the next one is due within 16 minutes. sbx-sleep.timer starts it again 15 minutes after it
has exited. sbx-sleep.path starts that timer once the host has a paused sandbox, which after a
reboot may be at once.

Each time that it starts, it has sbx-launch reopen the published ports of sleepers that a reboot has
closed; see *sbx.port*(7).

# PRIVILEGES

sbx-sleep runs as the user sbx-api, with no network and no credentials. It knows a supervisor by
its uid, so a supervisor can have no sandbox paused but its own.

It acts on the sandboxes of all users, but cannot run a command in them or read them. sbx-launch
stores a sandbox for it only if the supervisor has asked for that, and for as long as the supervisor
has said. sbx-launch removes a sleeper for it only when that time is up, and reopens only the
ports that a sleeper had published. By reporting that a pause has failed, sbx-sleep can have a
sandbox that is due to pause end with the reason *pause_failed*.

# FILES

/run/sbx/broker/jobs/sleep
	The socket. Only root and the supervisors can reach its folder.

# EXIT STATUS

0 when it exits because it has nothing to do. 1 if it was not started with its socket, or on an
internal error.

# SEE ALSO

*sbx*(7), *sbx.sleep*(7), *sbx-launch*(8), *sbx-vm*(8)
