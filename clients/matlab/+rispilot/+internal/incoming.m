function reply = incoming(reply, layout)
  %INCOMING  A reply's arrays as matrices in the caller's order.
  for name = fieldnames(reply).'
    value = reply.(name{1});
    if isstruct(value) && any(isfield(value, {'base64', 're'}))
      value = decoded(value);
    end
    switch name{1}
      case 'next_design'
        value = rispilot.internal.incoming(value, layout);
      case {'channel', 'channels'}
        count = numel(reply.(name{1}).shape);
        value = permute(value, [count - 1, count, count - 2:-1:1]);
        value(:, layout.columns(size(value, 2)), :, :) = value;
      case {'phase_shifts', 'state_indices', 'groups'}
        value = reshape(value, [], prod(layout.elements));
        value(:, layout.columns(size(value, 2))) = value;
        if ~isfield(reply, 'pilots')
          value = value.';
        end
      case 'combiner'
        if numel(reply.combiner.shape) == 2
          value = value.';
        end
      case 'kernel'
        value = own_kernel(value, layout);
    end
    reply.(name{1}) = value;
  end
  if any(isfield(reply, {'pilots', 'link'}))
    [reply.antennas, reply.elements] = deal(layout.antennas, layout.elements);
  end
  if isfield(reply, 'users')
    reply.users = as_designs(reply.users, rmfield(reply, 'users'));
  end
end

function users = as_designs(users, shared)
  for name = setdiff(fieldnames(shared), fieldnames(users)).'
    [users.(name{1})] = deal(shared.(name{1}));
  end
end

function kernel = own_kernel(kernel, layout)
  if isfield(kernel, 'taps')
    for index = 1:numel(kernel.taps)
      kernel.taps(index).kernel = own_kernel(struct('dense', kernel.taps(index).kernel), layout);
    end
    return
  elseif isfield(kernel, 'dense')
    kernel = decoded(kernel.dense);
  else
    root = decoded(kernel.factor);
    kernel = root * root';
  end
  order = layout.entries(size(kernel, 1));
  kernel(order, order) = kernel;
end

function array = decoded(wire)
  if isfield(wire, 're')
    array = complex(wire.re, wire.im);
    return
  end
  parts = typecast(uint8(matlab.net.base64decode(wire.base64)), 'double');
  shape = [wire.shape(:).', ones(1, 2 - numel(wire.shape))];
  array = reshape(complex(parts(1:2:end), parts(2:2:end)), fliplr(shape));
  array = permute(array, numel(shape):-1:1);
end
