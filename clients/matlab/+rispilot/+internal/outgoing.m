function fields = outgoing(fields, layout)
  %OUTGOING  A request's arrays in the service's order and in base64.
  for name = fieldnames(fields).'
    value = fields.(name{1});
    if isempty(value) && ~isstruct(value)
      fields = rmfield(fields, name{1});
    elseif strcmp(name{1}, 'scenario')
      fields.scenario = binary_within(value);
    elseif any(strcmp(name{1}, {'kernels', 'direct_kernels'}))
      fields.(name{1}) = cellfun(@(own) of_one_user(name{1}(1:end - 1), own, layout), value, ...
                                 'UniformOutput', false);
    elseif strcmp(name{1}, 'taps')
      fields.taps = of_taps(value, layout);
    elseif isstruct(value)
      fields.(name{1}) = rispilot.internal.outgoing(value, layout);
    else
      fields.(name{1}) = converted(name{1}, value, layout);
    end
  end
end

function value = of_one_user(name, value, layout)
  fields.(name) = value;
  value = getfield(rispilot.internal.outgoing(fields, layout), name);
end

function taps = of_taps(taps, layout)
  if isstruct(taps)
    taps = num2cell(taps);
  end
  layout.subcarriers = 0;
  taps = cellfun(@(tap) rispilot.internal.outgoing(tap, layout), taps, 'UniformOutput', false);
end

function value = frames_first(value, own, layout)
  % The axes of one subcarrier come first here, then any subcarriers, and then the frames.
  if layout.subcarriers
    value = permute(value, [own + 2, own + 1, 1:own]);
  else
    value = permute(value, [own + 1, 1:own]);
  end
end

function value = converted(name, value, layout)
  switch name
    case {'kernel', 'dense', 'ris_bs'}
      value = square(name, value, layout.entries);
    case {'ris', 'user_ris'}
      value = square(name, value, layout.columns);
    case 'factor'
      value = value(layout.entries(size(value, 1)), :);
    case {'channel', 'samples'}
      value = frames_first(value(:, layout.columns(size(value, 2)), :, :), 2, layout);
    case {'phase_shifts', 'state_indices'}
      value = value(:, layout.columns(size(value, 2)));
    case 'groups'
      if isvector(value)
        value = value(layout.columns(numel(value)));
      end
    case {'received', 'power_db', 'missing'}
      value = frames_first(value, 1 + (layout.rf_chains > 1), layout);
    case 'pilot_symbols'
      value = frames_first(value, 1, layout);
    case 'pilot_indices'
      if islogical(value)
        value = find(value);
      end
      if any(value < 1)
        error('rispilot:input', 'pilot_indices counts from 1 here.');
      end
      value = double(value) - 1;
    case {'direct_path', 'phase_drift', 'packet_offsets'}
      value = logical(value);
      return
    case {'combiners', 'ris_states', 'direct_kernel', 'bs', 'frequencies'}
    otherwise
      return
  end
  value = binary(value);
end

function value = square(name, value, order_of)
  if ~ismatrix(value) || size(value, 1) ~= size(value, 2)
    error('rispilot:input', '%s must be a square matrix.', name);
  end
  order = order_of(size(value, 1));
  value = value(order, order);
end

function value = binary_within(value)
  for name = fieldnames(value).'
    if isstruct(value.(name{1}))
      value.(name{1}) = binary_within(value.(name{1}));
    elseif any(strcmp(name{1}, {'matrix', 's_parameters'}))
      value.(name{1}) = binary(value.(name{1}));
    end
  end
end

function wire = binary(array)
  by_rows = reshape(permute(full(double(array)), ndims(array):-1:1), 1, []);
  bytes = typecast(reshape([real(by_rows); imag(by_rows)], 1, []), 'uint8');
  wire = struct('dtype', 'complex128', 'shape', size(array), ...
                'base64', matlab.net.base64encode(bytes));
end
