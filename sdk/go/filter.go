package sbx

import (
	"context"
	"encoding/json"
	"net/url"
	"strconv"
	"time"
)

// SandboxFilter is for ListSandboxesMatching. A member that has its zero value matches any sandbox.
type SandboxFilter struct {
	// Metadata holds labels that the sandbox must all have.
	Metadata     map[string]string
	State        string
	Image        string
	CreatedAfter time.Time
}

func (f SandboxFilter) query() url.Values {
	query := url.Values{"state": {f.State}, "image": {f.Image}}
	if len(f.Metadata) > 0 {
		// A map of strings always has an encoding.
		text, _ := json.Marshal(f.Metadata)
		query.Set("metadata", string(text))
	}
	if !f.CreatedAfter.IsZero() {
		seconds := float64(f.CreatedAfter.UnixMicro()) / 1e6
		query.Set("created_after", strconv.FormatFloat(seconds, 'f', -1, 64))
	}
	return query
}

// ListSandboxesMatching is like ListSandboxes, for those that match the filter.
func (c *Client) ListSandboxesMatching(ctx context.Context, filter SandboxFilter) *Iterator[*Sandbox] {
	return list(ctx, c.connection, sandboxes, filter.query(), func(info SandboxInfo) (*Sandbox, string) {
		return newSandbox(c.connection, info), info.ID
	})
}
