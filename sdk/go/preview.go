package sbx

import "context"

// Preview gives a port a URL. Unless it is public, the URL has a token that is shown only now.
func (s *Sandbox) Preview(ctx context.Context, port int, options *PreviewOptions) (Preview, error) {
	return post[Preview](ctx, s.connection, request{path: s.path + "/previews"}, struct {
		Port int `json:"port"`
		*PreviewOptions
	}{port, options})
}

// ListPreviews lists the previews that are still valid, newest first, without their tokens.
func (s *Sandbox) ListPreviews(ctx context.Context) *Iterator[Preview] {
	return list(ctx, s.connection, s.path+"/previews", nil, func(p Preview) (Preview, string) { return p, p.ID })
}

// DeletePreview withdraws a token, or makes a public port private again.
func (s *Sandbox) DeletePreview(ctx context.Context, id string) error {
	if err := checkID(id); err != nil {
		return err
	}
	return s.connection.delete(ctx, "/v1/previews/"+id)
}
