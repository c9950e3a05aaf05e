/* The commands that a job's unit runs before, beside and after its supervisor. Each logs its own failure. */
#pragma once

/* The last step of ExecStartPre=. If it fails, the job is refused. */
int job_network_up(const char *name, const char *invocation);
/* ExecReload=. See job_update(). */
int job_network_reload(const char *name);
/* A step of ExecStopPost=. */
int job_network_down(const char *name);
