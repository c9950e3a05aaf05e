/* The quota in bytes, for what the API and the worker store; see storage.h.
 *
 * An account's lock is held from counting until the new thing is stored. A user's snapshots do not pass
 * through here, so sbx-launch has to know of the user's tasks. It reads their tally. The tally is raised
 * before a task is stored, and lowered only by counting anew, so it errs towards too much.
 *
 * Tasks count only in a store on this host. TaskMaxUse= alone limits a store on PostgreSQL. */
#pragma once

#include "client-snapshot.h"
#include "service-request.h"
#include "storage.h"

typedef struct Account {
    Service *service;
    const char *name;
    /* The rights of the key that is being used. With NULL, the tenant's most generous key counts. */
    const json_t *rights;
} Account;

Account account_of_request(const Request *request);
/* Returns a descriptor that holds the account's lock. */
int account_lock(const Account *account, usec_t timeout, Error *error);

/* Counts everything anew. It needs no lock. */
int account_count(const Account *account, Storage *ret, Error *error);
/* How much more a task may store just now. It needs no lock, and promises nothing. */
int account_room_for_task(const Account *account, uint64_t enough, uint64_t *ret, Error *error);

/* Both need the lock, and add to the tally of the account's tasks. The first refuses with "quota" if the
 * bytes do not fit. */
int account_charge_task(const Account *account, uint64_t bytes, Error *error);
int account_overdraw_task(const Account *account, uint64_t bytes, Error *error);

/* Call this, without the lock, after `bytes` of an account's tasks have been removed. */
void account_note_freed(const Account *account, uint64_t bytes);
/* The same for all accounts, after tasks have expired. */
void accounts_note_expiry(Service *service);

/* A tenant's saves and images are stored one at a time. */
typedef struct SaveTurn {
    Account account;
    const char *replaced_pause;
    int lock;
} SaveTurn;

SaveTurn save_turn_new(const Request *request);
void save_turn_done(SaveTurn *turn);
/* These are the hooks before_keep and after_keep of lib/client. Their userdata is a SaveTurn. */
int save_turn_take(void *userdata, json_t *keep, Error *error);
void save_turn_release(void *turn);

/* Saves the request's target with client_save(), within the caller's quota. */
int storage_save(Request *request, const SaveRequest *save, int *ret_hold, Error *error);
/* The same, for an operation of lib/client that saves as one of its steps. */
Saver storage_saver(Request *request);

typedef struct ForkName {
    char text[NAME_LENGTH_MAX + 1];
} ForkName;

/* A fork's saved state has no row in the registry, so its name says whose it is. */
ForkName storage_fork_name(const Request *request);
