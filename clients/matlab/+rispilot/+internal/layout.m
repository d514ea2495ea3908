function result = layout(geometry, kernel_order, element_order)
  %LAYOUT  Where the service's indices lie among the caller's.
  %   columns(count) and entries(count) list, in the service's order, the caller's index of each
  %   of a channel's columns and of each of a kernel's rows. A direct path stays last.
  if ~all(isfield(geometry, {'antennas', 'elements'}))
    error('rispilot:input', 'Give ''antennas'' and ''elements'', or a design or a link.');
  end
  antennas = double(geometry.antennas);
  shape = double(geometry.elements(:).');
  order = 1:prod(shape);
  if numel(shape) == 2 && strcmp(element_order, 'column')
    order = reshape(reshape(order, shape).', 1, []);
  end
  result = struct('antennas', antennas, 'elements', shape, 'rf_chains', 1);
  if isfield(geometry, 'rf_chains')
    result.rf_chains = double(geometry.rf_chains);
  end
  result.subcarriers = 0;
  if isfield(geometry, 'frequencies')
    result.subcarriers = numel(geometry.frequencies);
  elseif isfield(geometry, 'subcarriers')
    result.subcarriers = double(geometry.subcarriers);
  end
  result.columns = @(count) column_order(order, count);
  result.entries = @(count) entry_order(order, antennas, count, kernel_order);
end

function order = column_order(order, count)
  if count ~= numel(order) && count ~= numel(order) + 1
    error('rispilot:input', 'An array has %g entries where the surface has %d elements.', ...
          count, numel(order));
  end
  order = [order, numel(order) + 1:count];
end

function order = entry_order(order, antennas, count, kernel_order)
  columns = column_order(order, count / antennas);
  if strcmp(kernel_order, 'column')
    places = reshape(1:count, antennas, []);
  else
    places = reshape(1:count, [], antennas).';
  end
  order = reshape(places(:, columns).', 1, []);
end
