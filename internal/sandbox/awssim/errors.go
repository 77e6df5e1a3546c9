package awssim

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// Error is an AWS error reply.
type Error struct {
	Code, Message string
	// Status is the HTTP status. Zero means the one that AWS uses for Code.
	Status int

	// page means that the response is a proxy's HTML error page, which has no AWS
	// error code.
	page bool
}

func (e *Error) Error() string { return e.Code + ": " + e.Message }

func (e *Error) status() int {
	if e.Status != 0 {
		return e.Status
	}
	switch e.Code {
	case "AuthFailure":
		return http.StatusUnauthorized
	case "UnauthorizedOperation", "AccessDenied", "ExpiredToken", "MissingAuthenticationToken",
		"AccessDeniedException", "ExpiredTokenException", "MissingAuthenticationTokenException":
		return http.StatusForbidden
	case "ResourceNotFoundException":
		return http.StatusNotFound
	case "ResourceInUseException":
		return http.StatusConflict
	case "DryRunOperation":
		return http.StatusPreconditionFailed
	case "InternalError", "InternalFailure":
		return http.StatusInternalServerError
	case "RequestLimitExceeded", "ServiceUnavailable", "Unavailable":
		return http.StatusServiceUnavailable
	}
	return http.StatusBadRequest
}

// apiError returns an AWS error with a code and a formatted message.
func apiError(code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func invalidValue(format string, args ...any) error {
	return apiError("InvalidParameterValue", format, args...)
}

func asError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{Code: "InternalError", Message: err.Error()}
}

// idKind holds the ID prefix of one kind of resource, and the error codes for
// an unknown and a malformed ID. EC2 spells these codes irregularly, so they
// cannot be derived.
type idKind struct{ prefix, notFound, malformed string }

var (
	eniID         = idKind{"eni-", "InvalidNetworkInterfaceID.NotFound", "InvalidNetworkInterfaceId.Malformed"}
	instanceID    = idKind{"i-", "InvalidInstanceID.NotFound", "InvalidInstanceID.Malformed"}
	subnetID      = idKind{"subnet-", "InvalidSubnetID.NotFound", "InvalidSubnetID.Malformed"}
	groupID       = idKind{"sg-", "InvalidGroup.NotFound", "InvalidGroupId.Malformed"}
	attachmentID  = idKind{"eni-attach-", "InvalidAttachmentID.NotFound", "InvalidNetworkInterfaceAttachmentId.Malformed"}
	associationID = idKind{"trunk-assoc-", "InvalidAssociationID.NotFound", "InvalidAssociationID.NotFound"}
)

func (k idKind) missing(id string) error {
	if !strings.HasPrefix(id, k.prefix) {
		return apiError(k.malformed, "Invalid id: %q (expecting \"%s...\")", id, k.prefix)
	}
	return apiError(k.notFound, "The ID '%s' does not exist", id)
}
