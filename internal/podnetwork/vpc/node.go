package vpc

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/internal/input"
)

// IsGroupID reports whether id has the form of a security group id.
func IsGroupID(id string) bool { return isID(id, "sg-") }

// IsSubnetID reports whether id has the form of a subnet id.
func IsSubnetID(id string) bool { return isID(id, "subnet-") }

// IsVPCID reports whether id has the form of a VPC id.
func IsVPCID(id string) bool { return isID(id, "vpc-") }

func isID(id, prefix string) bool {
	rest, ok := strings.CutPrefix(id, prefix)
	return ok && rest != "" && len(id) <= maxTagKey && !strings.ContainsFunc(rest, func(r rune) bool {
		return (r < '0' || r > '9') && (r < 'a' || r > 'z') && r != '-'
	})
}

// CleanID removes the spaces and quotes around an EC2 id that a person typed or pasted, and makes it lower case.
func CleanID(id string) string { return input.Clean(id) }

// NodeOS returns the node's operating system, or "" if it has no such label.
func NodeOS(node *corev1.Node) corev1.OSName {
	for _, label := range osLabels {
		if os := node.Labels[label]; os != "" {
			return corev1.OSName(os)
		}
	}
	return ""
}
