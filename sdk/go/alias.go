package sbx

import (
	"context"
	"errors"
	"net/http"
	"regexp"
)

var aliasPattern = regexp.MustCompile(`^\w[\w.:@-]*$`)

func pathOfAlias(alias string) (string, error) {
	if !aliasPattern.MatchString(alias) {
		return "", errors.New("sbx: an alias has letters, digits and '_', and after the first also '.:@-'")
	}
	return "/v1/aliases/" + alias, nil
}

// GetOrCreateSandbox finds the running or paused sandbox with this alias, or else starts one with
// these options. Its Info().Existed is false for exactly one of the callers that race.
func (c *Client) GetOrCreateSandbox(ctx context.Context, alias string, options *SandboxOptions) (*Sandbox, error) {
	path, err := pathOfAlias(alias)
	if err != nil {
		return nil, err
	}
	return c.connection.sandbox(create[SandboxInfo](ctx, c.connection, path, orZero(options)))
}

// FindSandbox finds the running or paused sandbox with this alias.
func (c *Client) FindSandbox(ctx context.Context, alias string) (*Sandbox, error) {
	path, err := pathOfAlias(alias)
	if err != nil {
		return nil, err
	}
	return c.connection.sandbox(call[SandboxInfo](ctx, c.connection, request{method: http.MethodGet, path: path}))
}
