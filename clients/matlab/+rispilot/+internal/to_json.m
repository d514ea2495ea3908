function text = to_json(value)
  %TO_JSON  As jsonencode, but keeping every digit: Octave's writes values under 1e-16 as 0.
  if isstruct(value)
    names = fieldnames(value).';
    members = cellfun(@(name) ['"' name '":' rispilot.internal.to_json(value.(name))], ...
                      names, 'UniformOutput', false);
    text = ['{' strjoin(members, ',') '}'];
  elseif iscell(value)
    items = cellfun(@rispilot.internal.to_json, value(:).', 'UniformOutput', false);
    text = ['[' strjoin(items, ',') ']'];
  elseif ~isnumeric(value)
    text = jsonencode(value);
  elseif ~isreal(value) || ~all(isfinite(value))
    error('rispilot:input', 'A setting must be a finite real number.');
  elseif isscalar(value)
    text = sprintf('%.17g', value);
  else
    text = sprintf('%.17g,', value);
    text = ['[' text(1:end - 1) ']'];
  end
end
