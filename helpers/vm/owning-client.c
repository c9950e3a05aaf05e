/* Tracks the client that owns the sandbox, and ends a sandbox that nobody needs any more. */
#include "owning-client.h"

#include "lifecycle.h"
#include "main-command.h"
#include "reporting.h"
#include "sandbox-spec.h"

typedef struct Ownership {
    Client *client;
    bool configured;
    bool for_one_command;
    bool wants_results;
} Ownership;

static Ownership ownership;

Client *owning_client(void) {
    return ownership.client;
}

bool sandbox_is_configured(void) {
    return ownership.configured;
}

bool sandbox_is_for_one_command(void) {
    return ownership.for_one_command;
}

bool owning_client_wants_results(void) {
    return ownership.wants_results;
}

bool owning_client_awaits_results(void) {
    return ownership.client && ownership.wants_results;
}

void owning_client_configure(Client *client, const json_t *request) {
    ownership.client = client;
    ownership.configured = true;
    ownership.for_one_command = json_get_flag(request, "for_one_command");
    ownership.wants_results = ownership.for_one_command && json_get_flag(request, "wants_results");
}

void owning_client_configure_from_job_file(void) {
    ownership.configured = true;
    ownership.for_one_command = sandbox_spec()->settings.of[KEY_EXEC].list || main_command_has_started();
}

void owning_client_set_receiver(Client *receiver) {
    ownership.client = receiver;
    ownership.wants_results = true;
}

static void end_abandoned_sandbox(void) {
    lifecycle_end(outcome_vanished("stopped", "the client that asked for it went away"));
}

void owning_client_on_claimed(void) {
    Client *client = ownership.client;

    if (client && client->task == CLIENT_CLAIMING)
        control_reply(client, report_status());
    if (!sandbox_spec()->launched)
        return;
    if (!client)
        end_abandoned_sandbox();
    else if (!ownership.for_one_command)
        ownership.client = NULL;
}

void owning_client_release(const Client *client) {
    if (ownership.client == client)
        ownership.client = NULL;
}

static bool is_abandoned(void) {
    if (!sandbox_spec()->launched || !ownership.configured || ownership.client)
        return false;
    if (!lifecycle_was_claimed())
        return true;
    return ownership.for_one_command && !main_command_has_started();
}

void owning_client_end_sandbox_if_unneeded(void) {
    if (main_command_has_ended() && !owning_client_awaits_results())
        lifecycle_end(outcome_vanished("stopped", "it was started for one command, and that has ended"));
    else if (is_abandoned())
        end_abandoned_sandbox();
}

void owning_client_done(void) {
    ownership = (Ownership){0};
}
