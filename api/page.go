package api

// SetCursor selects the page that a [List.NextCursor] leads to. By it, one function can page through any list.
func (p *Page) SetCursor(cursor string) { p.Cursor = cursor }
