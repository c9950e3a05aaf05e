/* Keeps the registry open for as long as a listener runs.
 *
 * SQLite trusts the index of its write-ahead log only while some process has the database open. Without one,
 * each connection's process would read the whole log again, which is up to 4M. The listener cannot be that
 * process, because SQLite's state must not cross a fork. */
#pragma once

/* Starts a child that does so. After a failure, requests are only slower. */
void registry_holder_start(void);
