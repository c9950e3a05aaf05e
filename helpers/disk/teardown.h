/* Removing what a job had, however it ended. */
#pragma once

/* ExecStopPost=. It is safe to repeat, and safe after a start that was cut short at any point. */
int job_tear_down(const char *name, const char *invocation);
/* Removes what a power cut left behind, when no teardown ran. It is safe while other jobs run. */
int jobs_sweep(void);
/* Has space_survey() answer the request, removes what the answer names, and prints the answer. */
int jobs_survey_space(char *request);
