package sbx

import "context"

// Update changes the sandbox's limits, metadata or network. A member that is nil, "" or 0 stays as
// it is. A map or a slice that is empty but not nil removes all of its entries.
func (s *Sandbox) Update(ctx context.Context, options *UpdateOptions) error {
	given := orZero(options)
	// These members hide those of UpdateOptions, which would be left out when they are empty.
	members := struct {
		UpdateOptions
		Metadata any `json:"metadata,omitempty"`
		Allow    any `json:"allow,omitempty"`
		Deny     any `json:"deny,omitempty"`
	}{UpdateOptions: given}
	if given.Metadata != nil {
		members.Metadata = given.Metadata
	}
	if given.Allow != nil {
		members.Allow = given.Allow
	}
	if given.Deny != nil {
		members.Deny = given.Deny
	}
	return s.keep(post[SandboxInfo](ctx, s.connection, request{path: s.path + "/update"}, members))
}
