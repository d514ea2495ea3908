function [fields, geometry] = refer(fields, source)
  %REFER  Name a design or a link in a request, and return what says its geometry.
  geometry = source;
  if isempty(source)
    geometry = fields;
  elseif isfield(source, 'users')
    error('rispilot:input', 'This design is shared. Pass one of its users, as design.users(1).');
  elseif isstruct(source) && isfield(source, 'design_id')
    fields.design_id = source.design_id;
  elseif isstruct(source) && isfield(source, 'link')
    fields.link = source.link;
  else
    error('rispilot:input', 'Pass a design, a link, or [] before the name-value pairs.');
  end
end
