/* Copies files into and out of a sandbox.
 *
 * In each of the four copies below, `user` is the guest's user whose rights apply, or NULL for the sandbox's
 * own. A report is an object with the members complete, salvaged, files, bytes, skipped and message.
 *
 * If a copy fails in the guest, it returns -EIO, and connection->guest_errno holds the guest's positive
 * errno. The errno is not returned, because a hostile guest could then pass off its failure as -ESHUTDOWN,
 * -EINTR or -EFBIG. guest_errno is 0 after a failure on the host, and after one that came before the guest
 * looked at the path, such as an unknown user. */
#pragma once

#include "client.h"
#include "deletion-list.h"

/* These copy as cp -r does. */
int client_copy_in(Connection *connection, const char *from, const char *to, const char *user,
                   json_t **ret_report, Error *error);
int client_copy_out(Connection *connection, const char *from, const char *to, const char *user,
                    json_t **ret_report, Error *error);

/* Writes a whole stream, up to and including tree_writer_finish(). writer->extended says whether the agent
 * takes an extended stream. */
typedef int (*TreeProducer)(TreeWriter *writer, void *userdata, Error *error);
/* Copies a stream that the caller writes into the guest's folder `to`, which is made as by mkdir -p. */
int client_send_tree(Connection *connection, const char *to, const char *user, TreeProducer produce,
                     void *userdata, json_t **ret_report, Error *error);
/* Copies the guest's `from` into an unpacker that has the caller's own rules. */
int client_receive_tree(Connection *connection, const char *from, const char *user, TreeUnpacker *unpacker,
                        Error *error);

/* Receives the stream that the supervisor has announced. `deletions` is NULL unless such a list comes first.
 */
int client_download(Connection *connection, DeletionList *deletions, TreeUnpacker *unpacker, Error *error);
/* Tells the supervisor to stop sending. The connection can be used again only if the supervisor confirms. */
void client_abort_download(Connection *connection);

/* The most that an honest guest has to send: both of its disks, and files from its image. */
uint64_t client_guest_files_max(uint64_t disk_bytes);
/* The guards on the files that come from a guest's disk of this size. */
TreeRules client_rules_for_results(uint64_t disk_bytes);
/* Builds a report. `failure` is NULL if every file arrived. */
json_t *client_report_files(const TreeReport *report, const Error *failure, bool salvaged);
