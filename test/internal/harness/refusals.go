package harness

import "slices"

// ExpectRefusal allows, for the rest of the cluster's life, any permission
// error whose description contains all the parts, such as "ec2:CreateTags" or
// `cannot patch resource "pods"`. Any other permission error that a controller
// meets fails the test.
func (c *Cluster) ExpectRefusal(parts ...string) {
	c.shared.mu.Lock()
	defer c.shared.mu.Unlock()
	c.shared.refusals = append(c.shared.refusals, parts)
}

// UnexpectedRefusals returns the refusals for which the next audit will fail the test.
func (c *Cluster) UnexpectedRefusals() []string {
	c.T.Helper()
	refusals, err := c.Refusals()
	c.Expect("look for refusals", err)
	c.shared.mu.Lock()
	defer c.shared.mu.Unlock()
	return slices.DeleteFunc(refusals, func(refusal string) bool {
		return slices.ContainsFunc(c.shared.refusals, func(parts []string) bool { return hasAll(refusal, parts) })
	})
}
