package awssim

import (
	"strings"
)

// ImageAlias goes before the name of a Systems Manager parameter, and stands for the image that the parameter names.
const ImageAlias = "resolve:ssm:"

var ssmService = &service{
	name: "ssm", contentType: awsJSON,
	throttled: "ThrottlingException", unsigned: "MissingAuthenticationTokenException", expired: "ExpiredTokenException",
	actions: map[string]action{
		"GetParameter": {run: (*Sim).getParameter, accepts: "Name"},
		"PutParameter": {run: (*Sim).putParameter, effect: changes, accepts: "Name Value Type DataType Overwrite"},
	},
}

func (s *Sim) getParameter(r *request) (reply, error) {
	type parameter struct {
		Name, Type, Value string
		Version           int
	}
	versions := s.scaling.parameters[r.get("Name")]
	if len(versions) == 0 {
		return nil, apiError("ParameterNotFound", "The parameter %s does not exist.", r.get("Name"))
	}
	return jsonReply(map[string]parameter{"Parameter": {r.get("Name"), "String", versions[len(versions)-1], len(versions)}}), nil
}

func (s *Sim) putParameter(r *request) (reply, error) {
	name, value := r.required("Name"), r.required("Value")
	versions := s.scaling.parameters[name]
	switch kind := r.get("Type"); {
	case r.err != nil:
		return nil, apiError("ValidationException", "%s", asError(r.err).Message)
	case kind != "" && kind != "String":
		return nil, apiError("UnsupportedParameterType", "The type %s is not simulated.", kind)
	case len(versions) > 0 && r.get("Overwrite") != "true":
		return nil, apiError("ParameterAlreadyExists", "The parameter already exists. To overwrite this value, set the overwrite option in the request to true.")
	}
	s.scaling.parameters[name] = append(versions, value)
	return jsonReply(map[string]int{"Version": len(versions) + 1}), nil
}

// SetParameter gives a Systems Manager parameter a new value.
func (s *Sim) SetParameter(name, value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scaling.parameters[name] = append(s.scaling.parameters[name], value)
}

func (s *Sim) resolveImage(image string) (string, error) {
	if name, isAlias := strings.CutPrefix(image, ImageAlias); isAlias {
		versions := s.scaling.parameters[name]
		if len(versions) == 0 {
			return "", apiError("SsmInvalidParameter", "The following supplied Systems Manager parameter is not valid: %s", name)
		}
		image = versions[len(versions)-1]
	}
	if !strings.HasPrefix(image, "ami-") {
		return "", apiError("InvalidAMIID.Malformed", "Invalid id: %q (expecting \"ami-...\")", image)
	}
	return image, nil
}
