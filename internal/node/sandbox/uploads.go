package sandbox

// ShowsUploads implements [capacity.Sandbox]. A kernel of its own has the guest's files open like any command's.
func (s *Sandbox) ShowsUploads() bool { return s.Features().Memory }
